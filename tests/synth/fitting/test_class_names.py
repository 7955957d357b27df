import pytest

from synth.datasets.annotations import Category, Dataset
from synth.fitting.fit import fit_class_names
from synth.fitting.fitted_recipe import FittedRecipe
from tests.synthetic_frames import make_labelled_image


@pytest.mark.parametrize(
    ("recipe_names", "real_names", "expected_mapping", "expected_animals", "expected_note"),
    [
        (["goose"], ["oie"], {"goose": "oie"}, {"oie"}, ""),
        (["lie", "stand"], ["cow"], {"lie": "cow", "stand": "cow"}, {"cow"}, ""),
        (["lie", "stand"], ["Lie", "Stand"], {"lie": "Lie", "stand": "Stand"}, {"Lie", "Stand"}, ""),
        (["cow"], ["Cows", "person"], {"cow": "Cows"}, {"Cows"}, "renders no person"),
        (["broiler"], ["resting", "active"], None, {"resting", "active"}, "--classes OLD=NEW"),
    ],
)
def test_classes_take_the_real_names_only_if_unambiguous(
    recipe_names, real_names, expected_mapping, expected_animals, expected_note
):
    fitted = FittedRecipe.from_base("landes_dense", ())
    real = Dataset(tuple(map(Category, real_names)), (make_labelled_image(*real_names),))
    assert fit_class_names(fitted, list(map(Category, recipe_names)), real) == expected_animals
    assert fitted.settings.get("labels.classes") == expected_mapping
    assert expected_note in "".join(fitted.notes)
    assert bool(expected_note) == bool(fitted.notes)
