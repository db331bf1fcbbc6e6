"""What the multi-source surrogates share: a model of each source alone, and the regression on them.

Symbols, beyond those of `doe_engine.gp`:

    D  (n, d)  the target's runs          μⱼ, cⱼ  the posterior mean and covariance of source j alone
    δ          the discrepancy            rⱼ      a run of source j less μⱼ, and zero away from its runs

A process over several sources takes points whose last column is the source.
"""
