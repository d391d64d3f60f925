"""What labels mean, in data of any kind."""
