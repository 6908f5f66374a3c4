"""A detector of another kind: a transformer reads the seeds, and each label is matched to one of its boxes.

python examples/transformer_head.py [STEPS]. The matching needs SciPy.
"""

import sys
from dataclasses import dataclass

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor, nn

import davnet
from davnet import backbones, heads, layers, losses, ops
from davnet.structures import Assignment, Proposals


@dataclass(frozen=True)
class Output:
    anchors: Tensor  # (B, Q, 3): where each query started.
    features: Tensor  # (B, Q, C)
    class_logits: Tensor  # (B, Q, classes)
    boxes: Tensor  # (B, Q, 7)


class TransformerHead(heads.SeedHead):
    """As in 3DETR, the queries start from well-spread seeds, and attend to each other and to all the seeds."""

    def __init__(self, channels, width, queries, depth, size_priors):
        super().__init__()
        self.out_channels, self.queries = width, queries
        self.register_buffer("size_priors", size_priors, persistent=False)
        self.project = nn.Linear(channels, width)
        self.position = nn.Sequential(nn.Linear(3, width), nn.ReLU(), nn.Linear(width, width))
        self.blocks = nn.ModuleList(
            nn.TransformerDecoderLayer(width, 4, 2 * width, dropout=0, batch_first=True, norm_first=True)
            for _ in range(depth)
        )
        self.class_output = layers.OutputLayer(width, len(size_priors))
        self.box_output = layers.OutputLayer(width, 8)
        nn.init.constant_(self.class_output.bias, -3)

    def forward(self, seeds):
        picks = ops.farthest_point_sample(seeds.xyz.detach(), self.queries)
        memory = self.project(seeds.features) + self.position(seeds.xyz - seeds.xyz.mean(dim=1, keepdim=True))
        anchors, features = ops.group(seeds.xyz, picks), ops.group(memory, picks)
        padding = None if seeds.real is None else ~seeds.real
        for block in self.blocks:
            features = block(features, memory, memory_key_padding_mask=padding)
        offsets, log_sizes, sine, cosine = self.box_output(features).split([3, 3, 1, 1], dim=-1)
        sizes = self.size_priors.mean(dim=0) * log_sizes.clamp(-3, 3).exp()
        boxes = torch.cat([anchors + offsets, sizes, torch.atan2(sine, cosine) / 2], dim=-1)
        return Output(anchors, features, self.class_output(features), boxes)

    def decode(self, output):
        confidence, class_probabilities = heads.sigmoid_scores(output.class_logits)
        priors = self.size_priors[output.class_logits.argmax(dim=-1)]
        return Proposals(output.boxes, confidence, class_probabilities, output.anchors, priors, output.features)

    def loss(self, output, assignment, targets):
        positive = assignment.positive
        overlap = losses.distance_iou_loss(output.boxes[positive], assignment.boxes[positive])
        return {
            "classification": 2 * losses.focal_loss(output.class_logits, assignment),
            "centre": 5 * losses.regression_loss(output.boxes[..., :3], assignment.boxes[..., :3], positive, beta=0.1),
            "overlap": 2 * overlap.sum() / max(1, len(overlap)),
        }


class TransformerHeadConfig(heads.HeadConfig):
    width: int = 64
    queries: int = 64
    depth: int = 2

    def build(self, channels, task):
        return TransformerHead(channels, self.width, self.queries, self.depth, task.size_priors())


class SetMatcher(losses.Assigner):
    """Gives each label one proposal of its own, at the least total cost. All the others are background."""

    @torch.no_grad()
    def forward(self, proposals, targets):
        scores = proposals.confidence[..., None] * proposals.class_probabilities
        labels = targets.labels.clamp(min=0)[:, None].expand(-1, scores.shape[1], -1)
        distances = torch.cdist(proposals.boxes[..., :3], targets.boxes[..., :3])
        costs = distances - scores.gather(2, labels) - ops.box_iou_3d(proposals.boxes, targets.boxes)
        matches = torch.full(scores.shape[:2], -1)
        for scene, (cost, real) in enumerate(zip(costs.nan_to_num().cpu(), targets.real.cpu(), strict=True)):
            rows, columns = linear_sum_assignment(cost[:, real].numpy())
            matches[scene, rows] = real.nonzero()[columns, 0]
        matches = matches.to(scores.device)
        return Assignment.from_indices(targets, matches.clamp(min=0), positive=matches >= 0, negative=matches < 0)


class SetMatcherConfig(losses.AssignerConfig):
    def build(self, task):
        return SetMatcher()


def model_for(task):
    stages = (
        layers.SetAbstractionConfig(count=512, radius=0.3, neighbours=16, widths=(16, 32)),
        layers.SetAbstractionConfig(count=128, radius=0.8, neighbours=16, widths=(32, 64)),
    )
    return davnet.DetectorConfig(
        task=task,
        preprocessing=davnet.data.PreprocessingConfig(points=2048),
        backbone=backbones.PointNet2Config(stages=stages, propagations=()),
        voting=None,
        head=TransformerHeadConfig(),
        assigner=SetMatcherConfig(),
    )


if __name__ == "__main__":
    rooms, steps = davnet.data.simulate_rooms(220), int(sys.argv[1]) if sys.argv[1:] else 2000
    recipe = davnet.recipes.Recipe(
        model=model_for(davnet.data.derive_task(rooms)),
        augmentation=davnet.data.Augmentation(flip_x=True, rotation=0.5),
        schedule=davnet.recipes.Schedule(batch_size=4, learning_rate=0.003, gradient_clip=10),
    )
    davnet.train(recipe, rooms[20:], "runs/transformer", val=rooms[:20], steps=steps)
