"""From probabilities to decisions: a threshold, prediction sets, and referral to a person."""
