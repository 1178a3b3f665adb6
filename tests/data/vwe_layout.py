"""A small dataset in VWE-Bench's layout."""

import io
import json

import pyarrow
import pyarrow.parquet
import trimesh
from PIL import Image

from tests.helpers import add, delete, move, rotate, write_folder

ASSETS = {  # name, entity, style, size class, size in cm
    "00001": ("松树01", "松树", "低多边形", "大尺寸物体", (300, 300, 800)),
    "00002": ("木桶01", "木桶", "Q版卡通", "小尺寸物体", (80, 80, 100)),
    "00003": ("木桶02", "木桶", "手绘风格", "小尺寸物体", (60, 60, 90)),
    "00004": ("帐篷01", "帐篷", "Q版卡通", "中尺寸物体", (300, 250, 200)),
}
CAMERAS = {
    "cam_pos": "10,-40,20\n10,20,20\n-20,-10,20\n40,-10,20\n10,-10,30",
    "cam_target": "\n".join(["10,-10,0"] * 5),
    "lens": 31,
}
COMPONENTS = {
    name: {"name": name, "typeId": key, "box": box, "rot": [0, 0, 0, 1]}
    for key, (name, *_, box) in ASSETS.items()
    if key != "00004"
}


def element(asset_id, x, y):
    name, *_, box = ASSETS[asset_id]
    return {
        "name": name,
        "pos": [x, y, 0.0],
        "Extend": [cm / 100 for cm in box],
        "typeId": asset_id,
    }


def world(shift):
    things = [
        element("00001", 5 + shift, 5),
        element("00001", 15 + shift, 6.5),
        element("00003", 9, 14 + shift),
    ]
    return {"地图信息": {"size": {"x": 40, "y": 40, "z": 100}}, "自然元件": {"树木": things}}


def precise(shift):
    criteria = [
        move("松树01", (5 + shift, 5), (5 + shift, 9)),
        rotate("松树01", 15 + shift, 6.5, 90),
        delete("木桶02", 9, 14 + shift),
        add("木桶01", 20, 20),
    ]
    labels = {"verifier_type": "verified", "query_type": "Asset-level edit (precise)"}
    return {"theme": "营地", "description": "改一改。", **labels, "verification_criteria": criteria}


BUILD = {"task_setting": "generate", "user_query": "建一个营地", "query_type": "Theme + elements"}


def card(asset_id):
    name, entity, style, size_class, box = ASSETS[asset_id]
    meta = {"ori_name": name, "size_class": size_class, "type_label": "道具"}
    meta |= {
        "category_major": "静态模型",
        "category_minor": "道具",
        "caption_visual": f"一个{style}的{entity}。",
    }
    meta |= {f"collision_{axis}": str(cm) for axis, cm in zip("xyz", box, strict=True)}
    semantic = {"canonical_name": entity, "category": "道具", "aliases": []}
    return {"asset_id": asset_id, "semantic": semantic, "style": {"style": [style]}, "meta": meta}


def actors(source):
    placed = [
        {"name": e["name"], "typeId": e["typeId"], "pos": [100 * n for n in e["pos"]]}
        | {"rot": [0, 0, 0, 1], "sca": [1, 1, 1]}
        for e in source["自然元件"]["树木"]
    ]
    return [{"actors": placed}]


def write_parquet(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path, row_group_size=1)


def trajectory(marks=5):
    Image.new("RGB", (56, 28), "red").save(jpeg := io.BytesIO(), "jpeg")
    said = [
        ("system", "Build."),
        ("user", "建一个营地"),
        ("assistant", "<think>先找</think><tool_call>{}</tool_call>"),
        ("tool", f"图{'<image>' * marks}完"),
        ("assistant", "<think>好</think>好了"),
    ]
    messages = [{"role": role, "content": content} for role, content in said]
    return {"messages": messages, "images": [{"bytes": jpeg.getvalue()}] * 5, "tools": "[]"}


def write_vwe(root):
    for split, shift in (("test", 0), ("sft", 1), ("rl", 2)):
        write_folder(root / f"data/seed_3dworld/{split}-world", pcg_scene=actors(world(shift)))
        files = {"init_map": world(shift), "component_info": COMPONENTS, "camera_params": CAMERAS}
        if split != "rl":
            write_folder(root / f"data/{split}/004", query=precise(shift), **files)
            write_folder(root / f"data/{split}/005", query=BUILD)
            write_folder(root / f"data/{split}", index={"004": "precise", "005": "theme"})
            continue
        query = precise(shift)
        info = files | {
            "verification_criteria": query.pop("verification_criteria"),
            "user_query": query,
        }
        verified = {key: json.dumps(value) for key, value in info.items()} | {
            "verifier_type": "verified"
        }
        builds = {"user_query": json.dumps(BUILD), "init_map": "", "verifier_type": "onestep_scene"}
        write_parquet(
            root / "data/rl/train.parquet", [{"extra_info": verified}, {"extra_info": builds}]
        )
        write_parquet(
            root / "data/rl/test.parquet",
            [{"extra_info": json.dumps(info | {"verifier_type": "verified"})}],
        )
    write_parquet(root / "data/sft_packed/train.parquet", [trajectory()])

    infos = {
        key: {
            "NameChinese": f"别名{key}",
            "Category": "静态模型.道具",
            "BoundingBox": {"Extend": {axis: cm / 2 for axis, cm in zip("XYZ", box, strict=True)}},
        }
        for key, (*_, box) in ASSETS.items()
    }
    assets = write_folder(root / "render_in_blender/assets", item_infos=infos)
    for key in ASSETS:
        (folder := assets / "models/clone" / key).mkdir(parents=True)
        trimesh.creation.cone(1, 2, sections=4 + int(key)).export(folder / f"{key}.glb")
    (cards := root / "assets_retrieval/data").mkdir(parents=True)
    (cards / "asset_cards.jsonl").write_text(
        "".join(json.dumps(card(key)) + "\n" for key in ASSETS)
    )
    (cards / "view_prefixes.yaml").write_text(
        "view_instructions:\n  baseline.entity_only: 找资产\n", "utf-8"
    )
    return root
