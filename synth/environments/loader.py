"""Loads and validates an environment file, and applies a recipe's floor, sky and backdrop to it."""

from collections.abc import Collection, Iterator
from pathlib import Path

from synth.environments import schema
from synth.environments.schema import Environment, EnvironmentTheme, LightingSpec, MaterialSpec, PlacementRule
from synth.errors import InputError
from synth.recipes import schema_errors
from synth.recipes.inheritance import find_document, load_document, read_document
from synth.recipes.schema import Recipe
from synth.recipes.schema_errors import KeyedErrors, KeyPath, format_key_path, suggest_choice

ENVIRONMENT_DIRECTORY, MATERIAL_DIRECTORY = "assets/places", "assets/materials"
MAX_FRAME_PROPS = 5000
# Sampling goes through names in sorted order, so changing these two changes the generated scenes.
USER_FLOOR_NAME, USER_SKY_NAME = "own floor", "own sky"
# For a place without night lighting, whose sun and bright sky would otherwise stay in a night frame.
NIGHT_LIGHTING = {
    "night": True,
    "sky_share": [0.12, 0.25],
    "lamps": {"count": [2, 3], "height_m": [2.8, 4.5], "distance_m": [1.5, 5]},
}


def load_environment(name_or_path: str | Path) -> Environment:
    """Load a shipped environment or a file, with the materials of its libraries merged in."""
    document = read_document(name_or_path, ENVIRONMENT_DIRECTORY, Environment)
    environment = schema_errors.validate_document(document, Environment)
    materials: dict[str, MaterialSpec] = {}
    for index, library in enumerate(environment.libraries):
        location = document.locate_key("libraries", index)
        try:
            path = find_document(library, MATERIAL_DIRECTORY, location.directory)
        except InputError as error:
            raise location.make_error(f"libraries: {error}") from None
        materials |= load_document(path, MATERIAL_DIRECTORY, schema.MaterialLibrary).materials
    materials |= environment.materials
    environment = environment.model_copy(update={"libraries": (), "materials": materials})
    errors = [
        (keys, f"names {name}, and there is no such {kind}. {suggest_choice(name, sorted(defined))}")
        for keys, name, kind, defined in _iter_references(environment)
        if name not in defined
    ]
    errors = errors or [*_find_ground_mapping_errors(environment), *_find_prop_count_errors(environment)]
    if errors:
        lines = [f"{document.locate_key(*keys)}: {format_key_path(keys)} {text}" for keys, text in errors]
        raise InputError("\n".join(lines[: schema_errors.MAX_SHOWN]))
    return environment


def apply_recipe_surroundings(environment: Environment, recipe: Recipe) -> Environment:
    """Return `environment` with the recipe's `floor`, `sky`, `periods` and `backdrop` applied."""
    update: dict[str, object] = {}
    if recipe.floor.photos:
        fields = {"size_m": recipe.floor.size_m, "mapping": "floor"}
        specs = [MaterialSpec.model_validate({"photo": photo, **fields}) for photo in recipe.floor.photos]
        floors = {f"{USER_FLOOR_NAME} {index}": spec for index, spec in enumerate(specs)}
        choices = environment.choices | {USER_FLOOR_NAME: dict.fromkeys(floors, 1.0)}
        update |= {"ground": USER_FLOOR_NAME, "materials": environment.materials | floors, "choices": choices}
    if recipe.sky.hdris:
        hdris = enumerate(recipe.sky.hdris)
        update["lighting"] = {f"{USER_SKY_NAME} {i}": LightingSpec(weight=1, hdri=hdri) for i, hdri in hdris}
    elif recipe.periods.keys() - {"day"} and not any(spec.night for spec in environment.lighting.values()):
        day_lighting = environment.lighting or {"day": LightingSpec(weight=1)}
        update["lighting"] = day_lighting | {"default night": LightingSpec.model_validate(NIGHT_LIGHTING)}
    if recipe.backdrop.photo:  # a photo of the empty pen: only scattered props apply, without stations
        props = {name: prop.model_copy(update={"stations": ()}) for name, prop in environment.props.items()}
        update |= {"water": None, "props": props}
    return environment.model_copy(update=update) if update else environment


def validate_image_files(environment: Environment) -> None:
    """Decode every photo and HDRI, so that an invalid one raises InputError before rendering starts."""
    textures = [spec for material in environment.materials.values() for spec in (material, material.stain)]
    photos = [texture.photo for texture in textures if texture and texture.photo]  # `stain`: an overlay
    hdris = [lighting.hdri for lighting in environment.lighting.values() if lighting.hdri]
    if photos or hdris:
        from synth.environments.textures import load_hdri_lighting, load_tileable_texture  # slow to import

        for photo in photos:
            load_tileable_texture(photo.path, 16)
        for hdri in hdris:
            load_hdri_lighting(hdri.path)


def _get_scopes(environment: Environment) -> dict[KeyPath, Environment | EnvironmentTheme]:
    """Return the environment and its themes: the sections with material aliases (`choices`) and rules."""
    return {(): environment, **{("themes", name): theme for name, theme in environment.themes.items()}}


def _get_ground_materials(environment: Environment) -> dict[KeyPath, str]:
    materials: dict[KeyPath, str] = {("ground",): environment.ground}
    if environment.water:
        materials["water", "material"] = environment.water.material
    return materials


def _iter_references(environment: Environment) -> Iterator[tuple[KeyPath, str, str, Collection[str]]]:
    """Yield (key path, referenced name, kind of object, defined names) for each reference by name."""
    materials, props = environment.materials, environment.props
    material_names = materials.keys() | environment.choices.keys()
    for keys, name in _get_ground_materials(environment).items():
        yield keys, name, "material", material_names
    for name, prop in props.items():
        for index, part in enumerate(prop.parts):
            yield ("props", name, "parts", index, "material"), part.material, "material", material_names
    for prefix, scope in _get_scopes(environment).items():
        for choice, weights in scope.choices.items():
            yield (*prefix, "choices", choice), choice, "choice at the top of the file", environment.choices
            for name in weights:
                yield (*prefix, "choices", choice), name, "material", materials
        for index, rule in enumerate(scope.placements):
            for name in rule.prop:
                yield (*prefix, "placements", index, "prop"), name, "prop", props
    for name, lighting in environment.lighting.items():
        for sky in lighting.sky or ():
            yield ("lighting", name, "sky"), sky, "material", materials
        for theme in lighting.themes:
            yield ("lighting", name, "themes"), theme, "theme", environment.themes
        if lighting.sun and lighting.sun.through:  # a prop used as a shadow mask
            yield ("lighting", name, "sun", "through"), lighting.sun.through, "prop", props


def _find_ground_mapping_errors(environment: Environment) -> KeyedErrors:
    """The ground is one stretched strip, so its texture must be mapped in world coordinates."""
    scopes = _get_scopes(environment).values()
    for keys, reference in _get_ground_materials(environment).items():
        candidates = {name for scope in scopes for name in scope.choices.get(reference, ())}
        for name in sorted(candidates or {reference}):
            material = environment.materials[name]  # `ripples` is a bump map; `floor` maps world x and y
            is_textured = material.photo or material.layers or material.stain or material.ripples
            if is_textured and material.mapping != "floor":
                yield keys, f"uses {name}, whose texture would be stretched. Give {name} `mapping: floor`."


def _find_prop_count_errors(environment: Environment) -> KeyedErrors:
    for prefix, scope in _get_scopes(environment).items():
        rules = environment.placements + (scope.placements if prefix else ())
        if (count := sum(_compute_max_prop_count(rule, environment) for rule in rules)) > MAX_FRAME_PROPS:
            message = f"can place {count} props in a frame, and the limit is {MAX_FRAME_PROPS}."
            yield (*prefix, "placements"), f"{message} Lower `count`, or raise `every_m`."
            return


def _compute_max_prop_count(rule: PlacementRule, environment: Environment) -> int:
    if rule.where == "lane":  # `where` is the placement mode, and `every_m` the spacing in a row
        return 2 * len(environment.lane_m) * (schema.MAX_ROW_PROPS if rule.every_m else 1)
    if not (rule.where in ("walls", "pen", "partitions", "row", "cross_row") and rule.every_m):
        return int(rule.count[1])
    max_room_m = max(environment.length_m[1], environment.width_m[1]) + 2 * environment.surround_m[1]
    max_length_m = min(max_room_m, rule.length_m[1])
    max_row_count = int(max_length_m / (rule.every_m[0] * rule.scale[0])) + 1
    return int(rule.count[1]) * min(max_row_count, schema.MAX_ROW_PROPS)
