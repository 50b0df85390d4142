"""scikit-learn's classifiers as plain tensors, so that a model file holds no pickle."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn


class BoostedTrees(nn.Module):
    """AdaBoost over shallow decision trees."""

    splits: Tensor
    thresholds: Tensor
    votes: Tensor

    def __init__(self, trees: int, depth: int) -> None:
        super().__init__()
        self._depth = depth
        nodes = 2 ** (depth + 1) - 1
        # For each node: its feature, left child and right child. A leaf leads to itself.
        self.register_buffer("splits", torch.zeros(trees, nodes, 3, dtype=torch.int64))
        self.register_buffer("thresholds", torch.zeros(trees, nodes, dtype=torch.float64))
        self.register_buffer("votes", torch.zeros(trees, nodes))

    def fit(self, features: np.ndarray, labels: np.ndarray, seed: int) -> Any:
        """Fit (n, d) features to boolean labels, and return scikit-learn's model."""
        from sklearn.ensemble import AdaBoostClassifier
        from sklearn.tree import DecisionTreeClassifier

        stump = DecisionTreeClassifier(max_depth=self._depth, max_features=0.5)
        model = AdaBoostClassifier(
            stump, n_estimators=len(self.votes), learning_rate=0.5, random_state=seed % 2**32
        )
        model.fit(features, labels)
        weights = model.estimator_weights_ / model.estimator_weights_.sum()
        for number, (estimator, weight) in enumerate(zip(model.estimators_, weights, strict=False)):
            tree, nodes = estimator.tree_, np.arange(estimator.tree_.node_count)
            children = np.where(
                tree.children_left < 0, nodes, [tree.children_left, tree.children_right]
            )
            self.splits[number, nodes] = torch.tensor(np.vstack([tree.feature.clip(0), children]).T)
            self.thresholds[number, nodes] = torch.tensor(tree.threshold)
            says_yes = model.classes_[tree.value[:, 0].argmax(axis=1)]
            self.votes[number, nodes] = torch.tensor(np.where(says_yes, weight, -weight)).float()
        return model

    def forward(self, features: np.ndarray) -> np.ndarray:
        """The weighted vote, from -1 to 1, for each row."""
        values = torch.from_numpy(features).to(self.votes)
        trees = torch.arange(len(self.votes), device=values.device)
        node = torch.zeros_like(trees).expand(len(values), -1)
        for _ in range(self._depth):
            feature, left, right = self.splits[trees, node].unbind(dim=2)
            node = torch.where(
                values.gather(1, feature) <= self.thresholds[trees, node], left, right
            )
        return self.votes[trees, node].sum(dim=1).numpy(force=True)


class PcaRbfSvm(nn.Module):
    """Principal components, then an SVM with a Gaussian kernel."""

    mean: Tensor
    components: Tensor
    support: Tensor
    coefficients: Tensor
    bias: Tensor

    def __init__(self, inputs: int, components: int, most_examples: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(inputs))
        self.register_buffer("components", torch.zeros(inputs, components))
        self.register_buffer("support", torch.zeros(most_examples, components))
        self.register_buffer("coefficients", torch.zeros(most_examples))
        self.register_buffer("bias", torch.zeros(()))

    def fit(
        self, train: tuple[np.ndarray, np.ndarray], held: tuple[np.ndarray, np.ndarray], seed: int
    ) -> Any:
        """Fit (features, labels), choosing the kernel's width on ``held``; return the pipeline."""
        from sklearn.decomposition import PCA
        from sklearn.pipeline import make_pipeline
        from sklearn.svm import SVC

        chosen = np.random.default_rng(seed).permutation(len(train[1]))[: len(self.support)]
        features, labels = train[0][chosen].astype(np.float32), train[1][chosen]
        pca = PCA(min(self.components.shape[1], len(labels)), random_state=seed % 2**32).fit(
            features
        )
        reduced, spread = pca.transform(features), pca.explained_variance_.sum()
        svms = [SVC(C=3, gamma=float(width / spread)).fit(reduced, labels) for width in (0.5, 1, 2)]
        svm = max(svms, key=lambda svm: svm.score(pca.transform(held[0]), held[1]))
        # Scaling the components by the kernel's width leaves exp(-distance^2).
        scale, (count, size) = svm.gamma**0.5, svm.support_vectors_.shape
        self.mean[:] = torch.tensor(pca.mean_)
        self.components[:, :size] = torch.tensor(pca.components_.T * scale)
        self.support[:count, :size] = torch.tensor(svm.support_vectors_ * scale)
        self.coefficients[:count] = torch.tensor(svm.dual_coef_[0])
        self.bias.fill_(svm.intercept_[0])
        return make_pipeline(pca, svm)

    def forward(self, features: np.ndarray) -> np.ndarray:
        """The SVM's score for each row."""
        reduced = (torch.from_numpy(features).to(self.mean) - self.mean) @ self.components
        used = self.coefficients != 0
        kernels = (
            torch.cdist(part, self.support[used]).square_().neg_().exp_()
            for part in reduced.split(512)
        )
        return (torch.cat([k @ self.coefficients[used] for k in kernels]) + self.bias).numpy(
            force=True
        )
