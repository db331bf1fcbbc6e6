"""What the multi-source surrogates share: a model of each source alone, and the transfer to the target.

Symbols, beyond those of `doe_engine.gp`:

    D  (n, d)  the target's runs                 μⱼ, cⱼ  the posterior mean and covariance of source j alone
    wⱼ(x)      the weight of source j at x       ρⱼ      the target's change for a unit change of source j
    δ(x)       the discrepancy: what the sources leave unexplained
"""
