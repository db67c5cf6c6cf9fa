"""Scans, meshes and models on disk: the parsers and writers of their file formats."""
