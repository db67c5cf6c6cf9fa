"""The paper's tables and figures, at a reduced scale or in full."""
