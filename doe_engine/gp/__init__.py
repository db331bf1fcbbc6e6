"""The Gaussian-process toolkit that surrogates build on: one likelihood, one optimiser, one posterior.

Symbols and shapes:

    X  (n, d)  points of the unit cube           y  (n,)    results
    θ  (p,)    hyperparameters                   U  (n, q)  latent points T(X; θ)
    K  (n, n)  covariance of the runs over σ²    L  (n, n)  its Cholesky factor
    F  (n, f)  trend basis                       P  (n, n)  K⁻¹ − K⁻¹F(F′K⁻¹F)⁻¹F′K⁻¹
    α  (n,)    P y                               G  (n, n)  −2 ∂k/∂r², the slope of the profile
"""
