from torch import Tensor

from davnet.losses.masks import masked_mean


def distribution_focal_loss(logits: Tensor, positions: Tensor, wanted: Tensor, mask: Tensor) -> Tensor:
    """Eq. 8 and 9: cross-entropy with the two positions either side of each wanted value, the nearer weighing more.

    ``logits`` (B, P, V, n) score the evenly spaced ``positions`` (V, n). ``wanted`` (B, P, V) is clamped to
    their range. The result is a mean over V and over the proposals where ``mask`` (B, P) holds.
    """
    low, high, width = positions[:, :1], positions[:, -1:], positions[:, 1:2] - positions[:, :1]
    shares = (1 - (wanted[..., None].clamp(low, high) - positions).abs() / width).clamp(min=0)
    return masked_mean(-(shares * logits.log_softmax(dim=-1)).sum(dim=-1).mean(dim=-1), mask)
