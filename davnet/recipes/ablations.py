"""The rows of the DAVNet paper's Tables 3, 4 and 5."""

from davnet.errors import InputError
from davnet.heads import DirectRegressionConfig, DistributionRegressionConfig
from davnet.models import DetectorConfig


def ablations(davnet: DetectorConfig) -> dict[str, DetectorConfig]:
    """A variant of the full model ``davnet`` for each row, keyed by table and row number."""
    full = davnet.refiner
    if not (full and full.encoder and full.quality and isinstance(full.regression, DistributionRegressionConfig)):
        raise InputError("ablations start from a refiner with its encoder, distributions and quality estimator")
    direct = full.replace(regression=DirectRegressionConfig(widths=full.regression.widths))
    refiners = {
        "3.1 VoteNet": None,
        "3.2 encoder, first-stage output": direct.replace(quality=None, auxiliary=True),
        "3.3 encoder": direct.replace(quality=None),
        "3.4 encoder and quality": direct,
        "3.5 encoder and distributions, first-stage output": full.replace(quality=None, auxiliary=True),
        "3.6 encoder and distributions": full.replace(quality=None),
        "3.7 DAVNet": full,
        "4.1 without the standard deviation": full.replace({"quality.standard_deviation": False}),
        "4.2 with the standard deviation": full.replace({"quality.standard_deviation": True}),
        "5.1 objectness alone": None,
        "5.2 IoU from first-stage features": full.replace(encoder=None, regression=None, passes=1),
        "5.3 IoU from aggregated features": full.replace(regression=None, passes=1),
    }
    return {row: davnet.replace(refiner=refiner) for row, refiner in refiners.items()}
