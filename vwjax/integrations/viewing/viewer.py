"""Shows a world's states in a browser, through viser.

Its scene is right-handed with z up, so y is negated there. All that is shown as text is in the
world's own frame.
"""

import html
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import viser

from vwjax.agent.briefs import plot_sentence
from vwjax.agent.observations import number_text
from vwjax.agent.request_pictures import has_pictures, pictures_of
from vwjax.agent.sandbox import State, shows_all
from vwjax.agent.settings import EpisodeSettings
from vwjax.agent.transcript import REFUSED
from vwjax.data.case import Case
from vwjax.data.maps import MAX_SIDE_M
from vwjax.integrations.viewing.glb import SWAP, mesh_glb, mesh_keys, mesh_of, quaternions
from vwjax.integrations.viewing.local_server import local_server
from vwjax.render.cameras import Cameras
from vwjax.render.scene import AMBIENT, GROUND, GROUND_Z, SKY, SKY_LIGHT, SUN_LIGHT
from vwjax.scoring.changes import Changes
from vwjax.sim.geometry import rotation_matrix
from vwjax.sim.world import World, take
from vwjax.verifier.faults import Fault, clauses_by_kind, measure_faults
from vwjax.verifier.pairs import verify_alone
from vwjax.verifier.rules import StrictRules

_MIRROR = np.array([1.0, -1.0, 1.0])
_FROM_WORLD_TO_GLTF = np.eye(3)[SWAP]
_Y_UP_TO_Z_UP = (np.sqrt(0.5), np.sqrt(0.5), 0.0, 0.0)
_COLOURS = {"colliding": "#e0002a", "unsupported": "#e87800", "off the map": "#a020f0"}
_CHOSEN, _REFUSED, _GONE, _NEW = "#00807a", "#b3261e", "#666666", "#005aff"
_EXPOSURE = 0.7  # the browser's tone mapping brightens middle tones
_GAMMA = 2.2  # the views are lit in sRGB, and the browser lights linear colours
_CORNERS = np.indices((2, 2, 2)).reshape(3, 8).T - (0.5, 0.5, 0)
_EDGES = [(a, a | bit) for a in range(8) for bit in (1, 2, 4) if not a & bit]
_FAULTS_LISTED = 12
_DEPTH_RANGE = (0.02, 20)  # as multiples of the distance to what a camera looks at
_NEAREST_M, _SHAPE = 0.02, (1280, 720)
_FIELD_OF_VIEW = 0.9  # radians, from bottom to top


class Viewer:
    def __init__(self, states: list[State], title: str, port: int, rules: StrictRules) -> None:
        self._rules = rules
        self.server = local_server(port, title)
        self._lock, self._glbs = threading.RLock(), dict[int, bytes]()
        self._states, self._shown = states, list[viser.SceneNodeHandle]()
        gui, scene = self.server.gui, self.server.scene
        gui.configure_theme(control_layout="fixed", show_logo=False, show_share_button=False)
        scene.set_background_image(np.full((2, 2, 3), SKY, np.uint8), "png")
        _light(scene)
        scene.add_frame("/world", show_axes=False, wxyz=_Y_UP_TO_Z_UP)
        self._chosen, self._request = gui.add_html(""), gui.add_html("")
        self._turn: Any = gui.add_slider("Turn", 0, 1, 1, 0)
        self._has_outlines = gui.add_checkbox("Outlines", True)
        for control in (self._turn, self._has_outlines):
            control.on_update(lambda _: self._show())
        for picture in _requested(states[0].case):
            gui.add_image(picture, label="The request's picture")
        self._about = gui.add_html("")
        self._cameras: Cameras | None = None  # those that last framed the world
        self.server.initial_camera.fov = _FIELD_OF_VIEW
        self.server.on_client_connect(_keep_depths_fitted)
        self.update(states, to_latest=True)

    def _frame(self, case: Case) -> None:
        """Moves every browser's camera to show all of the world, if the last framing does not."""
        if self._cameras is not None and shows_all(self._cameras, case, _SHAPE):
            return
        own = replace(case, focus=None, fixed_cameras=None)
        cameras = case.cameras(_SHAPE) if self._cameras is None else own.cameras(_SHAPE)
        cameras = cameras if shows_all(cameras, case, _SHAPE) else own.cameras(_SHAPE)
        self._cameras = cameras
        eye, target = (np.asarray(each[0]) * _MIRROR for each in (cameras.eye, cameras.target))
        browsers: Any = (client.camera for client in self.server.get_clients().values())
        for camera in (self.server.initial_camera, *browsers):
            camera.position, camera.look_at = tuple(eye), tuple(target)
            _fit_depths(camera)

    def update(self, states: list[State], to_latest: bool = False) -> None:
        """Shows new states. It moves to the latest, unless the user is looking at an earlier
        one."""
        with self._lock:
            follows = to_latest or self._turn.value >= min(len(self._states), len(states)) - 1
            self._states, last = states, len(states) - 1
            self._request.content = _paragraph(states[0].case.request)
            if follows:
                self._frame(states[-1].case)
            self._turn.max, self._turn.disabled = max(last, 1), not last
            if follows and self._turn.value != last:
                self._turn.value = last  # which shows it
            else:
                self._show()

    def _show(self) -> None:
        with self._lock, self.server.atomic():
            state = self._states[turn := min(self._turn.value, len(self._states) - 1)]
            case, faults = state.case, _faults(state.case, self._rules)
            for handle in self._shown:
                handle.remove()
            self._shown = [*self._ground(case), *self._objects(case, faults)]
            lines = [
                _paragraph(each, _REFUSED if each.startswith(REFUSED) else "inherit")
                for each in state.note.split("\n")
            ]
            lines += [*self._mark_changes(turn), _paragraph(f"{case.world.capacity} objects")]
            for kind, clauses in clauses_by_kind(faults, partial(_label, case, case.world)).items():
                slots = [fault.slot for fault in faults if fault.kind == kind]
                self._shown.append(self._outline(kind, case.world, slots, _COLOURS[kind]))
                lines.append(_paragraph(f"{kind}: {_listed(clauses)}", _COLOURS[kind]))
            lines += [_paragraph("Nothing collides or floats.")] * (not faults)
            self._about.content = "".join(lines)
            self._chosen.content = _paragraph("Click an object to see what it is.")

    def _mark_changes(self, turn: int) -> list[str]:
        """Outlines where changed objects were and where they now are, and returns lines on them."""
        if not turn:
            return []
        before, after = self._states[turn - 1].case, self._states[turn].case
        changes, lines = Changes(before.world, after.world, self._rules, by_id=True), []
        marks = (("was here", before, changes.gone, _GONE), ("now here", after, changes.new, _NEW))
        for name, case, mask, colour in marks:
            if slots := np.flatnonzero(mask).tolist():
                self._shown.append(self._outline(name, case.world, slots, colour))
                lines.append(_paragraph(f"{name}: {_labels(case, slots)}", colour))
        if not np.array_equal(before.world.bounds, after.world.bounds):
            lines.append(_paragraph(plot_sentence(after)))
        return lines or [_paragraph("This turn changed nothing.")]

    def _ground(self, case: Case) -> list[viser.SceneNodeHandle]:
        low, high = np.asarray(case.world.bounds)[:, :2]
        if not np.isfinite([low, high]).all():
            return []
        middle = np.append((low + high) / 2, 2 * GROUND_Z - 0.05) * _MIRROR
        return [
            self.server.scene.add_box(
                "/ground", GROUND, np.append(high - low, 0.1), position=middle
            )
        ]

    def _objects(self, case: Case, faults: list[Fault]) -> Sequence[viser.SceneNodeHandle]:
        world: Any = case.drawn(case.world)
        keys, handles = mesh_keys(case, world), []
        turns = np.roll(quaternions(world.rotation, _FROM_WORLD_TO_GLTF), 1, axis=-1)
        shown = world.active & (world.scatter == 0)
        for key in np.unique(keys[shown]).tolist():
            slots = np.flatnonzero(shown & (keys == key))
            if key not in self._glbs:
                self._glbs[key] = mesh_glb(*mesh_of(case, key))
            handle = self.server.scene.add_batched_glb(
                f"/world/{key}",
                self._glbs[key],
                turns[slots],
                world.position[slots][:, SWAP],
                batched_scales=np.maximum(world.size[slots][:, SWAP], 1e-3),
                lod="off",
            )
            handle.on_click(self._on_click(case, world, slots, faults))
            handles.append(handle)
        return handles

    def _on_click(
        self, case: Case, world: World, slots: np.ndarray, faults: list[Fault]
    ) -> Callable[[Any], None]:
        def choose(event: Any) -> None:
            slot = int(slots[event.instance_index or 0])
            numbers = {"at": world.position, "size": world.size, "rotation": world.rotation}
            lines = [
                f"{k} {', '.join(map(number_text, v[slot].tolist()))}" for k, v in numbers.items()
            ]
            name = partial(_label, case, world)
            lines += [f"{f.kind}: {f.in_words(name)}" for f in faults if f.slot == slot]
            with self._lock:
                self._chosen.content = _paragraph(
                    "\n".join([_label(case, world, slot), *lines]), _CHOSEN
                )
                self._shown = [each for each in self._shown if each.name != "/marks/chosen"]
                self._shown.append(self._outline("chosen", world, [slot], _CHOSEN))

        return choose

    def _outline(
        self, name: str, world: Any, slots: list[int], colour: str
    ) -> viser.SceneNodeHandle:
        matrices = np.asarray(
            rotation_matrix(world.rotation[slots] * (world.scatter[slots, None] == 0))
        )
        # A scatter's position is a corner of its region.
        unit = _CORNERS + (world.scatter[slots, None, None] != 0) * np.array([0.5, 0.5, 0])
        corners = (unit * world.size[slots, None]) @ matrices.mT + world.position[slots, None]
        points = (corners[:, _EDGES] * _MIRROR).reshape(-1, 2, 3)
        rgb: Any = tuple(bytes.fromhex(colour[1:]))
        return self.server.scene.add_line_segments(
            f"/marks/{name}",
            points,
            rgb,
            thickness=1 if len(slots) > _FAULTS_LISTED else 2.5,
            thickness_units="screen",
            visible=self._has_outlines.value or name == "chosen",
        )


def _keep_depths_fitted(client: viser.ClientHandle) -> None:
    client.camera.on_update(_fit_depths)


def _fit_depths(camera: Any) -> None:
    """Sets a camera's near and far planes by its distance, so that it can come close to a wall and
    still tell a path from the ground when it is far away."""
    reach = float(np.linalg.norm(camera.position - camera.look_at))
    near = max(_DEPTH_RANGE[0] * reach, _NEAREST_M)
    if not 0.8 < near / (camera.near or np.inf) < 1.25:
        camera.near = near
    # The browser clips at a kilometre by default, and a map's side may be ten.
    if (camera.far or 0) < (far := max(_DEPTH_RANGE[1] * reach, 2.0 * MAX_SIDE_M)):
        camera.far = 2 * far


def _requested(case: Case) -> Sequence[np.ndarray]:
    """Returns the pictures that go with a case's request, if any do."""
    shown = EpisodeSettings(width=640, height=360)
    return list(pictures_of(case, shown)) if has_pictures(case) else []


def _light(scene: viser.SceneApi) -> None:
    """Uses the views' own sky and sun, which give a face that looks up the same brightness."""

    def intensity(share: float) -> float:
        return float(_EXPOSURE * np.pi * share**_GAMMA)

    scene.configure_default_lights(enabled=False)
    scene.configure_environment_map(None)
    sky, sun = AMBIENT + SKY_LIGHT[2], float(np.linalg.norm(SUN_LIGHT))
    scene.add_light_ambient("/lights/sky", intensity=intensity(AMBIENT))
    scene.add_light_directional(
        "/lights/above", intensity=intensity(sky) - intensity(AMBIENT), position=(0, 0, 1)
    )
    direct = (intensity(sky + SUN_LIGHT[2]) - intensity(sky)) * sun / float(SUN_LIGHT[2])
    scene.add_light_directional(
        "/lights/sun", intensity=direct, cast_shadow=True, position=tuple(SUN_LIGHT * _MIRROR)
    )


def _faults(case: Case, rules: StrictRules) -> list[Fault]:
    pair = verify_alone(case.world, rules)
    return measure_faults(*take((pair.initial, pair.final), 0), pair.verdicts[0], rules)


def _label(case: Case, world: World, slot: int) -> str:
    return f"{case.catalog.name(int(world.name[slot]))} {world.instance_id[slot]}"


def _labels(case: Case, slots: list[int]) -> str:
    return _listed([_label(case, case.world, slot) for slot in slots])


def _listed(texts: list[str]) -> str:
    return ", ".join(texts[:_FAULTS_LISTED] + ["..."] * (len(texts) > _FAULTS_LISTED))


def _paragraph(text: str, colour: str = "inherit") -> str:
    style = (
        f"margin:6px 12px;font-size:13px;white-space:pre-wrap;overflow-wrap:anywhere;color:{colour}"
    )
    return f'<p style="{style}">{html.escape(text.encode(errors="replace").decode())}</p>' * bool(
        text
    )
