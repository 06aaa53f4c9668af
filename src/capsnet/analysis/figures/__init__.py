"""One function for each picture, shared by the dashboard, the command and the notebooks."""

from capsnet.analysis.figures.confusion import confusion_matrix
from capsnet.analysis.figures.curves import learning_curves
from capsnet.analysis.figures.decoding import mistakes, perturbations, reconstructions
from capsnet.analysis.figures.gallery import gallery
from capsnet.analysis.figures.regions import regions
from capsnet.analysis.figures.robustness import robustness_curves
from capsnet.analysis.figures.routing import routing_health, routing_map
from capsnet.analysis.figures.separation import separation
from capsnet.analysis.figures.strip import strip
from capsnet.analysis.figures.thresholds import precision_recall_curves, roc_curves
from capsnet.analysis.figures.viewpoints import viewpoints

__all__ = [
    "confusion_matrix",
    "gallery",
    "learning_curves",
    "mistakes",
    "perturbations",
    "precision_recall_curves",
    "reconstructions",
    "regions",
    "robustness_curves",
    "roc_curves",
    "routing_health",
    "routing_map",
    "separation",
    "strip",
    "viewpoints",
]
