"""Multiplicative filter networks (Fathony, Sahu, Willmott and Kolter, ICLR 2021)."""
