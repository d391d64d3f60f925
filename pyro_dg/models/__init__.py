"""One file per model. Each `forward` is a generative story."""
