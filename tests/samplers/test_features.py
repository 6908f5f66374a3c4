import torch

from davnet.samplers import FarthestPointSampler, FeatureSampler, FusionSampler
from davnet.structures import PointSet


def test_f_fps_picks_what_a_full_distance_matrix_would():
    points = torch.randn(1, 200, 12, dtype=torch.float64)
    joined = points[0] * torch.tensor([0.5] * 3 + [1] * 9)
    distances, picks = torch.cdist(joined, joined), [0]
    for _ in range(39):
        picks.append(distances[picks].amin(dim=0).argmax().item())
    assert FeatureSampler(space_weight=0.5)(PointSet.from_input(points), 40).indices.tolist() == [picks]


def test_fusion_joins_the_picks_of_both():
    points = PointSet.from_input(torch.randn(2, 100, 8))
    parts = FeatureSampler()(points, 5).indices, FarthestPointSampler()(points, 15).indices
    fused = FusionSampler(feature_share=0.25)(points, 20)
    assert torch.equal(fused.indices, torch.cat(parts, dim=1))
    assert not fused.farthest_first
