import pytest
import torch
from torch.nn.functional import pad

from davnet.heads.dar import ClusterOffsets, Distributions, ProposalOffsets, Spread
from davnet.structures import Proposals
from davnet.structures.boxes import wrap_angle


@pytest.mark.parametrize("code", [ClusterOffsets(), ProposalOffsets()])
@pytest.mark.parametrize("variables", [6, 7])
def test_it_is_the_spread_of_boxes_drawn_from_the_distributions(code, variables):
    box, none = torch.tensor([[[5.0, 1, 0, 4, 1, 2, 3.1]]]), torch.zeros(1, 1, 1)
    proposals = Proposals(box, none[0], none, box[..., :3], box[..., 3:6], none)
    positions = torch.linspace(-0.2, 0.2, 21).expand(variables, -1)
    distributions = Distributions(
        -((positions - 0.02) / (0.02 + 0.05 * torch.rand(1, 1, variables, 1))).square(), positions
    )
    drawn = positions.gather(1, distributions.probabilities()[0, 0].multinomial(20_000, replacement=True)).T
    boxes = code.decode(pad(drawn, (0, 7 - variables))[:, None, None], proposals)[:, 0, 0]
    boxes[:, 6] = wrap_angle(boxes[:, 6] - 3.1)

    spread = Spread.of(distributions, code, proposals)
    torch.testing.assert_close(spread.uncertainty[0, 0], boxes.std(dim=0), rtol=0.03, atol=1e-5)
    of_length = (spread.probabilities * spread.deviations.square())[0, 0, 3].sum().sqrt()
    torch.testing.assert_close(of_length, boxes[:, 3].std(), rtol=0.03, atol=0)
