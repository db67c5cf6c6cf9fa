"""Plates thinner than the point spacing, whose two faces tiles of the usual size cannot separate."""
