import torch

from davnet.layers import BallConfig, PoolingConfig


def test_each_scale_sees_only_its_own_ball():
    wider = BallConfig(radius=3, neighbours=4, widths=(32,))
    pooling = PoolingConfig(radius=1, neighbours=4, widths=(16,), more_scales=(wider,)).build_pooling(1).eval()
    xyz, centre = torch.tensor([[[0.5, 0, 0], [2, 0, 0]]]), torch.zeros(1, 1, 3)
    before, after = (pooling(xyz, torch.tensor([[[1.0], [far]]]), centre) for far in (1.0, 9.0))
    assert before.shape == (1, 1, pooling.out_channels) == (1, 1, 48)
    assert torch.equal(before[..., :16], after[..., :16])
    assert not torch.equal(before[..., 16:], after[..., 16:])
