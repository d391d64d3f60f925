"""Data on disk: listing files, downloading, caching and digests."""
