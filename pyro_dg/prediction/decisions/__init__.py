"""From predictions to decisions: a threshold, sets, intervals, and referral to a person."""
