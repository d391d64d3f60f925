"""Texts, which a frozen sentence encoder turns into feature vectors."""
