"""All that is built in, by name. It imports none of it, so that `pyro-dg list` answers at once."""

from typing import NamedTuple


class Entry(NamedTuple):
    place: str
    """module:Class, within `zoo` for a method and within `guides` for a guide."""
    summary: str


AUTO = "auto"
CHOOSING = {AUTO: "The candidate that does best on source domains held out in turn."}

FAMILIES = {
    "baseline": {
        "erm": Entry("baselines:ERM", "Deep-All: a plain network on the pooled domains."),
        "linear": Entry(
            "baselines:Linear",
            "Logistic or ridge regression on the pooled domains; feature vectors only.",
        ),
    },
    "generative": {
        "hduva": Entry(
            "hduva:HDUVA", "Hierarchical VAE that infers domains as topics; needs no domain labels."
        ),
        "hduva-no-zx": Entry("hduva:HDUVANoZx", "HDUVA without the residual latent z_x."),
        "lhduva": Entry("hduva:LHDUVA", "HDUVA's model with a ladder guide."),
        "whduva": Entry(
            "hduva:WHDUVA",
            "HDUVA with weak domain supervision: a topic per domain batch, and an MMD.",
        ),
        "hduva-ctr": Entry(
            "hduva:HDUVACTR", "HDUVA whose class encoder starts from MatchDG's contrastive phase."
        ),
        "diva": Entry(
            "diva:DIVA", "VAE with separate codes for class, observed domain and the rest."
        ),
        "vbcls": Entry(
            "vbcls:VBCLS",
            "Conditional VAE that aligns classes across domains and corrects for label shift.",
        ),
    },
    "random effects": {
        "mixed": Entry(
            "mixed:Mixed", "A network with random effects for each domain; numbers only."
        ),
    },
    "aligning domains": {
        "coral": Entry(
            "aligning:CORAL", "Gives the features the same mean and covariance in every domain."
        ),
        "mmd-aae": Entry(
            "aligning:MMDAAE",
            "An adversarial autoencoder of the features, whose codes are alike in all domains.",
        ),
        "dann": Entry(
            "aligning:DANN", "A classifier whose features must hide the domain from an adversary."
        ),
        "ciddg": Entry(
            "aligning:CIDDG",
            "Hides the domain within each class, for domains whose classes are not equally common.",
        ),
        "mmld": Entry(
            "aligning:MMLD",
            "Clusters the styles, and hides the cluster from an adversary; needs no domain labels.",
        ),
        "ccsa": Entry(
            "aligning:CCSA",
            "Across domains, draws examples of one class together and pushes the others apart.",
        ),
        "matchdg": Entry(
            "baselines:MatchDG",
            "Finds matching examples across domains, then makes their predictions agree.",
        ),
    },
    "robust across domains": {
        "groupdro": Entry(
            "robust:GroupDRO", "Gives more weight to the domains on which it does worst."
        ),
        "irm": Entry(
            "robust:IRM", "Keeps to features on which one predictor is the best for every domain."
        ),
        "epi-fcr": Entry(
            "robust:EpiFCR",
            "Trains the encoder and the classifier with partners that know only another domain.",
        ),
        "metavib": Entry(
            "robust:MetaVIB",
            "A bottleneck whose prior and classifier are inferred from the other domains.",
        ),
    },
    "harder tasks": {
        "rsc": Entry(
            "robust:RSC",
            "Mutes the features that the classifier leans on most, so that it learns others too.",
        ),
        "crossgrad": Entry(
            "robust:CrossGrad", "Also trains on inputs that are moved towards another domain."
        ),
        "jigen": Entry(
            "baselines:JiGen", "A classifier that also learns to solve jigsaw puzzles; images only."
        ),
        "eisnet": Entry(
            "robust:EISNet",
            "JiGen with a triplet loss against a memory of hard negatives; images only.",
        ),
    },
}
METHODS = {name: entry for family in FAMILIES.values() for name, entry in family.items()}

GUIDES = {
    "hierarchical": Entry(
        "hierarchical:HierarchicalGuide", "q(z_y | x) q(s | x) q(z_d | s, x) q(z_x | x)."
    ),
    "ladder": Entry(
        "ladder:LadderGuide",
        "Up from x to a first z_d and on to s; then down, merging q(z_d | x) with p(z_d | s).",
    ),
    "independent": Entry("diva:DIVAGuide", "q(z_y | x) q(z_d | x) q(z_x | x)."),
    "label-prior": Entry(
        "vbcls:LabelPriorGuide",
        "Guess the label, then encode given the guess: y_hat = f_lp(x), z ~ q(z | x, y_hat).",
    ),
    "episodic": Entry(
        "metavib:MetaVIBGuide",
        "z ~ q(z | x), and psi ~ q(psi | the other domains' mean features of each class).",
    ),
    "effects": Entry(
        "mixed:MixedGuide",
        "A Normal with a full covariance for each source's effects. "
        "Any other domain gets the prior.",
    ),
}

MAJORITY, MEAN = "majority", "mean"
YARDSTICKS = {
    MAJORITY: "The commonest class of the training examples.",
    MEAN: "The mean of the training examples' numbers.",
    "logistic-regression": "scikit-learn's, on standardized features.",
    "ridge": "scikit-learn's regression of a number, on standardized features.",
    "extra-trees": "scikit-learn's extremely randomized trees.",
    "boosting": "scikit-learn's histogram gradient boosting.",
}

DATA_SETS = {
    "digits": "Small coloured digits in three domains; needs no download",
    "malaria": "Blood cells, infected or not, from patients in virtual hospitals",
    "mnist-hierarchical": "Colour MNIST: three domains of two colour schemes each",
    "mnist-vlag": "Colour MNIST: three overlapping domains along a blue-to-red palette",
    "mnist-red": "Colour MNIST: three overlapping domains along a red palette",
    "mnist-rotated": "The same 1,000 digits at six angles",
    "pacs": "Seven kinds of object as photos, paintings, cartoons and sketches",
    "vlcs": "Five kinds of object in four photo collections; needs your own copy",
    "vlcs-decaf": "VLCS as 4,096 DeCAF6 features; needs your own copy",
    "office-caltech": (
        "Ten kinds of object in four domains, as 800 SURF features; needs your own copy"
    ),
    "gas-drift": (
        "Six gases in 128 features of drifting sensors, in ten batches; needs your own copy"
    ),
    "emg-gestures": "Six hand gestures in 8 channels of EMG, from 36 people; needs your own copy",
    "cmapss": "Remaining life of simulated jet engines, in four subsets; needs your own copy",
    "spoken-digits": "Ten digits spoken by six people; needs your own copy",
}
"""What each of `NAMED` in `datasets/named/` holds."""
