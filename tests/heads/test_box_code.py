import math

import pytest
import torch
from torch.testing import assert_close

from davnet.heads.box_code import decode_heading, decode_size, encode_heading, encode_size


@pytest.mark.parametrize(
    ("degrees", "bin_index", "residual"), [(0, 0, 0), (-12, 0, -0.8), (18, 1, -0.8), (-24, 11, 0.4), (363, 0, 0.2)]
)
def test_the_first_heading_bin_is_centred_on_zero(degrees, bin_index, residual):
    found_bin, found_residual = encode_heading(torch.tensor(math.radians(degrees)), 12)
    assert found_bin == bin_index
    assert found_residual.item() == pytest.approx(residual, abs=1e-5)


@pytest.mark.parametrize("bins", [1, 5, 12])
def test_headings_round_trip(bins):
    yaw = torch.arange(-720, 721).deg2rad()
    decoded = decode_heading(*encode_heading(yaw, bins), bins)
    assert_close(torch.stack([decoded.cos(), decoded.sin()]), torch.stack([yaw.cos(), yaw.sin()]))
    assert decoded.abs().max() <= math.pi + 1e-6


def test_sizes_are_coded_as_shares_of_the_prior():
    sizes, priors, residuals = torch.tensor([[1.0, 2.0, 6.0], [2.0, 2.0, 2.0], [-0.5, 0.0, 2.0]])
    assert_close(encode_size(sizes, priors), residuals)
    assert_close(decode_size(residuals, priors), sizes)


def test_no_residual_turns_a_box_inside_out():
    assert (decode_size(torch.tensor([-1.0, -5.0]), torch.ones(2)) > 0).all()
