"""Calibrated multimodal learning (Ma et al. 2023): removing a modality should not raise confidence."""

from causalvae._lazy import lazy_names

_HOME_OF = {
    "Cml": "causalvae.cml._module",
    "CmlClassifier": "causalvae.cml._classifier",
    "confidence_ranking_loss": "causalvae.cml._module",
    "entropy_ranking_loss": "causalvae.cml._module",
    "normal_confidence": "causalvae.cml._module",
    "normal_entropy": "causalvae.cml._module",
    "random_chain": "causalvae.cml._module",
    "softmax_confidence": "causalvae.cml._module",
    "softmax_entropy": "causalvae.cml._module",
    "vrr": "causalvae.cml._module",
}

__all__ = sorted(_HOME_OF)
__getattr__, __dir__ = lazy_names(__name__, _HOME_OF)
