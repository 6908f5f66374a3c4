"""Trains a detector under Lightning's Trainer, then saves and scores it. The argument is the number of steps."""

import sys
from pathlib import Path

import pytorch_lightning as pl
import rich
import torch
from torch.utils.data import DataLoader

import davnet
from davnet.data import SceneDataset, collate


class DetectorModule(pl.LightningModule):
    def __init__(self, detector, steps):
        super().__init__()
        self.detector, self.steps = detector, steps

    def training_step(self, batch):
        points, targets = batch
        terms = self.detector.loss(self.detector(points), targets)
        self.log_dict(terms, batch_size=len(points))
        return sum(terms.values())

    def configure_optimizers(self):
        optimizer = torch.optim.AdamW(self.parameters(), lr=0.005)
        scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, self.steps)
        return [optimizer], [{"scheduler": scheduler, "interval": "step"}]


def main(steps=1000, rooms=200):
    torch.manual_seed(0)
    scenes, out = davnet.data.simulate_rooms(rooms), Path("runs/lightning")
    val, train = scenes[: rooms // 10], scenes[rooms // 10 :]
    recipe = davnet.recipes.auto(train, minutes=2)  # Sizes the model and chooses the augmentation.
    model = recipe.model

    dataset = SceneDataset(train, model.task, model.preprocessing, recipe.augmentation)
    loader = DataLoader(dataset, batch_size=4, shuffle=True, collate_fn=collate)
    module = DetectorModule(model.build(), steps)
    trainer = pl.Trainer(max_steps=steps, devices=1, gradient_clip_val=10, default_root_dir=out)
    trainer.fit(module, loader)

    module.detector.save(out / "model.safetensors")
    rich.print(davnet.evaluate(module.detector, val))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
