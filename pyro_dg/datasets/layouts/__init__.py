"""Files that are one example each, and the folders and manifests that label them."""
