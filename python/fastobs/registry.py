"""The tables from names to classes that Python, the CLI and study files share."""

import pkgutil
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from fastobs.errors import InputError, unknown_name


class Table:
    """Names and their "module:Class", imported on first use. Entry points in `group` add rows."""

    def __init__(self, kind: str, group: str, rows: Mapping[str, str]) -> None:
        self.kind, self.group, self._built_in = kind, group, rows

    @cached_property
    def _installed(self) -> dict[str, str]:
        from importlib.metadata import entry_points

        return {entry.name: entry.value for entry in entry_points(group=self.group)}

    def names(self) -> list[str]:
        return list({**self._built_in, **self._installed})

    def __contains__(self, name: str) -> bool:
        return name in self._built_in or name in self._installed

    def load(self, name: str) -> Any:
        if not isinstance(name, str) or name not in self:
            raise unknown_name(self.kind, str(name), self.names())
        if name in self._built_in:
            return pkgutil.resolve_name(self._built_in[name])
        try:
            return pkgutil.resolve_name(self._installed[name])
        except (ImportError, AttributeError) as error:
            raise InputError(
                f"the {self.kind} {name!r} does not load ({error}); repair or remove its package"
            ) from error

    def name_of(self, cls: type) -> str | None:
        """The name of a class, if it has a row."""
        for name, target in self._built_in.items():
            if target == f"{cls.__module__}:{cls.__qualname__}":
                return name
        for name, target in self._installed.items():
            if target.endswith(f":{cls.__qualname__}") and self.load(name) is cls:
                return name
        return None


# A channel set NAME also gives the observers "cho-NAME" and "NAME+OBSERVER".
CHANNELS = Table(
    "channel set",
    "fastobs.channels",
    {
        "given": "fastobs.channels.given:GivenChannels",
        "lg": "fastobs.channels.laguerre:LaguerreGauss",
        "convlg": "fastobs.channels.laguerre:ConvolutionalLaguerreGauss",
        "pls": "fastobs.channels.pls:PartialLeastSquares",
        "ae": "fastobs.channels.autoencoder:Autoencoder",
        "svd": "fastobs.channels.svd:SingularVectors",
        "dog": "fastobs.channels.human:DifferenceOfGaussians",
        "gabor": "fastobs.channels.human:Gabor",
        "square": "fastobs.channels.human:SquareRings",
        "fkt": "fastobs.channels.views:FukunagaKoontz",
        "r": "fastobs.channels.views:RandomMatrix",
        "fkt-r": "fastobs.channels.views:FukunagaKoontzAfterRandom",
        "pca": "fastobs.channels.views:PrincipalComponents",
    },
)

OBSERVERS = Table(
    "observer",
    "fastobs.observers",
    {
        "npw": "fastobs.observers.linear:MatchedFilter",
        "npwe": "fastobs.observers.eye_filter:EyeFilteredMatchedFilter",
        "ho": "fastobs.observers.hotelling:Hotelling",
        "ho-cmd": "fastobs.observers.hotelling:DecomposedHotelling",
        "ho-exact": "fastobs.observers.hotelling:ExactHotelling",
        "ho-bayes": "fastobs.observers.bayes:BayesianHotelling",
        "cho": "fastobs.observers.cho:Cho",
        "cho-lg": "fastobs.observers.cho:LaguerreGaussCho",
        "cho-convlg": "fastobs.observers.cho:ConvolutionalLaguerreGaussCho",
        "cho-pls": "fastobs.observers.cho:PlsCho",
        "cho-ae": "fastobs.observers.cho:AutoencoderCho",
        "cho-svd": "fastobs.observers.cho:SvdCho",
        "cho-dog": "fastobs.observers.cho:DogCho",
        "cho-gabor": "fastobs.observers.cho:GaborCho",
        "cho-square": "fastobs.observers.cho:SquareCho",
        "ideal": "fastobs.observers.ideal:Ideal",
        "cqo": "fastobs.observers.quadratic:Quadratic",
        "scnn": "fastobs.observers.networks:SingleLayerCnn",
        "mcnn": "fastobs.observers.networks:MultiLayerCnn",
        "vgg16": "fastobs.observers.networks:Vgg16",
        "resnet50": "fastobs.observers.networks:ResNet50",
        "densenet121": "fastobs.observers.networks:DenseNet121",
        "network": "fastobs.observers.networks:OwnNetwork",
    },
)
