"""One module for each hot operation: its tensor signature, its kernel and its PyTorch reference."""
