"""Calibrated multimodal learning (Ma et al. 2023): removing a modality should not raise confidence."""

from causalvae._lazy import lazy_names

_HOME_OF = {
    "Cml": "causalvae.cml._module",
    "CmlClassifier": "causalvae.cml._classifier",
    "confidence_ranking_loss": "causalvae.cml._ranking",
    "entropy_ranking_loss": "causalvae.cml._ranking",
    "normal_confidence": "causalvae.cml._ranking",
    "normal_entropy": "causalvae.cml._ranking",
    "random_chain": "causalvae.cml._ranking",
    "softmax_confidence": "causalvae.cml._ranking",
    "softmax_entropy": "causalvae.cml._ranking",
    "vrr": "causalvae.cml._ranking",
}

__all__ = sorted(_HOME_OF)
__getattr__, __dir__ = lazy_names(__name__, _HOME_OF)
