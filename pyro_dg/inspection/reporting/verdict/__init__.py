"""What the report opens with: what to expect at a new site, on what grounds, and what to do."""
