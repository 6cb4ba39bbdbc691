"""Decision trees: grown by scikit-learn, kept and walked as tensors."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ser.parts import Part


class Forest(Part):
    """Independent CARTs on the same inputs, each with its own targets. Heads are built from it."""

    feature: Tensor  # (trees, nodes)
    threshold: Tensor  # (trees, nodes)
    branches: Tensor  # (trees, nodes, 2): left and right; a leaf points to itself
    shares: Tensor  # (trees, nodes, classes)
    depth: Tensor

    def fit(
        self, inputs: Tensor, targets: Tensor, weights: Tensor, classes: int, seed: int, min_leaf: int = 1
    ) -> None:
        """`inputs` (clips, width); `targets` (clips, trees), below `classes`; `weights` (clips,)."""
        from sklearn.tree import DecisionTreeClassifier

        rows = np.asfortranarray(inputs.float().cpu().numpy())
        sample_weight = weights.double().cpu().numpy()
        trees = [DecisionTreeClassifier(min_samples_leaf=min_leaf, random_state=seed) for _ in targets.T]
        for tree, target in zip(trees, targets.T.cpu().numpy(), strict=True):
            tree.fit(rows, target, sample_weight, check_input=False)
        tables = [_node_tables(tree, classes) for tree in trees]
        for name in tables[0]:
            self.keep(**{name: pad_sequence([each[name] for each in tables], batch_first=True)})
        self.keep(depth=torch.tensor(max(tree.tree_.max_depth for tree in trees)))
        self.to(inputs.device)

    def forward(self, inputs: Tensor) -> Tensor:
        """(clips, width) -> (clips, trees, classes): the classes' shares in the leaf that a clip reaches."""
        inputs = inputs.float()  # as scikit-learn compares them
        trees = torch.arange(len(self.feature), device=inputs.device)
        node = trees.new_zeros(len(inputs), len(trees))
        for _ in range(int(self.depth)):
            goes_right = inputs.gather(1, self.feature[trees, node]) > self.threshold[trees, node]
            node = self.branches[trees, node, goes_right.long()]
        return self.shares[trees, node]


def _node_tables(grown: Any, classes: int) -> dict[str, Tensor]:
    """One fitted `DecisionTreeClassifier` as a row of each of `Forest`'s tables."""
    tree = grown.tree_
    branches = np.stack([tree.children_left, tree.children_right], axis=1)
    shares = np.zeros((tree.node_count, classes))
    shares[:, grown.classes_] = tree.value[:, 0]
    return {
        "feature": torch.tensor(tree.feature.clip(min=0)),
        "threshold": torch.tensor(tree.threshold),
        "branches": torch.tensor(np.where(branches < 0, np.arange(tree.node_count)[:, None], branches)),
        "shares": torch.tensor(shares),
    }
