"""Each table's rows, as recipes without a seed."""

import davnet
from benchmarks.ablations.models import small_davnet, small_iassd
from benchmarks.ablations.runs import ROOMS, Run, scenes_of
from davnet.losses import NearestCentreLossConfig
from davnet.samplers import FarthestPointSamplerConfig

STEPS = {"schedule.steps": 1200}
LIDAR_STEPS = {"schedule.steps": 600}


def paper(_):
    base = small_davnet(scenes_of(ROOMS)[0]).replace(STEPS)
    return {row: Run(ROOMS, base.replace(model=model)) for row, model in davnet.recipes.ablations(base.model).items()}


def bins(_):
    base = small_davnet(scenes_of(ROOMS)[0]).replace(STEPS)
    return {
        f"{count} bins": Run(ROOMS, base.replace({"model.refiner.regression.bins": count}))
        for count in (10, 20, 40, 80)
    }


def auto(_):
    """For as many steps as fit in under half of the time that the paper's DAVNet takes."""
    recipe = davnet.recipes.auto(scenes_of(ROOMS)[0], minutes=1).replace({"schedule.steps": 300})
    return {"the paper's DAVNet": paper(_)["3.7 DAVNet"], "auto": Run(ROOMS, recipe)}


def tabletop(options):
    scenes = scenes_of(options.tabletop)[0]
    ours = davnet.recipes.auto(scenes)
    full = small_davnet(scenes).replace(augmentation=ours.augmentation, schedule=ours.schedule).replace(STEPS)
    return {
        "VoteNet": Run(options.tabletop, full.replace({"model.refiner": None})),
        "DAVNet": Run(options.tabletop, full),
    }


def kitti(options):
    base, evenly = small_iassd().replace(LIDAR_STEPS), FarthestPointSamplerConfig()
    rows = {
        "centroid-aware, contextual loss": base,
        "D-FPS, contextual loss": base.replace(
            dict.fromkeys(["model.backbone.stages.2.sampler", "model.voting.sampler"], evenly)
        ),
        "centroid-aware, plain loss": base.replace({"model.vote_loss": NearestCentreLossConfig(weight=1 / 3, beta=1)}),
    }
    return {row: Run(options.kitti, recipe) for row, recipe in rows.items()}


TABLES = {"paper": paper, "bins": bins, "auto": auto, "tabletop": tabletop, "kitti": kitti}
