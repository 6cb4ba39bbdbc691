"""A bag of spectral words: each class's PLCA components, and clips described in terms of them."""

import torch
from torch import Tensor

from ser.features.plca import normalise, plca, random_components
from ser.frames import Frames
from ser.parts import Classes, Stage, TrainingRows
from ser.support.distances import pieces
from ser.support.settings import Count, Size


def learn_words(components: Frames, rows: TrainingRows, words: int, iterations: int) -> Tensor:
    """(classes * words, bins), class by class: PLCA on the components of that class's clips."""
    start = random_components(words, components.values.shape[1], rows.generator()).to(components.values)
    classes = [components[clips].values for clips in rows.groups]
    return torch.cat([plca(spectra, start, iterations)[1] for spectra in classes])


class WordWeights(Stage, kind="word_weights"):
    """Each of a clip's components as a distribution over the words of all classes."""

    takes = ("frames",)
    gives = "frames"
    dictionary: Tensor  # (classes * words, bins)

    def __init__(self, words: Size = 10, iterations: Count = 50) -> None:
        super().__init__()
        self.words, self.iterations = words, iterations

    def fit(self, inputs: Frames, rows: TrainingRows) -> None:
        self.keep(dictionary=learn_words(inputs, rows, self.words, self.iterations))

    def forward(self, inputs: Frames) -> Frames:
        """Frames of width `bins` -> frames of width `classes * words`."""
        weights = [
            plca(spectra, self.dictionary, self.iterations, fixed=True)[0]
            for spectra in pieces(normalise(inputs.values), self.dictionary.shape[1])
        ]
        return Frames(torch.cat(weights), inputs.lengths)


class WordSpace(Stage, kind="word_space"):
    """Projects a clip's components into the space that best separates the classes' words.

    `reduction` and then `discriminant` are fitted on the words, each labelled with its class.
    """

    takes = ("frames",)
    gives = "frames"

    def __init__(
        self, reduction: Stage, discriminant: Stage, words: Size = 10, iterations: Count = 50
    ) -> None:
        super().__init__()
        self.reduction, self.discriminant = reduction, discriminant
        self.words, self.iterations = words, iterations

    def fit(self, inputs: Frames, rows: TrainingRows) -> None:
        dictionary = learn_words(inputs, rows, self.words, self.iterations)
        groups = range(len(dictionary) // self.words)
        labels = torch.arange(len(groups), device=inputs.device).repeat_interleave(self.words)
        word_rows = TrainingRows(Classes(labels, tuple(map(str, groups))), context=rows.context)
        self.reduction.fit(dictionary, word_rows)
        self.discriminant.fit(self.reduction(dictionary), word_rows)

    def forward(self, inputs: Frames) -> Frames:
        """Frames of width `bins` -> frames as wide as the discriminant's output."""
        return Frames(self.discriminant(self.reduction(normalise(inputs.values))), inputs.lengths)
