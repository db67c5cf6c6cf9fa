"""Radiance fields: from posed photographs to new views and a mesh."""
