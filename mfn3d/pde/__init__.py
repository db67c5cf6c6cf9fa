"""The paper's partial differential equations: Poisson, Helmholtz and wave."""
