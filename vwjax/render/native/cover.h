// The pixels that an instance may cover, from its own corners: its box's would be twice as many.

Rectangle Cover(const MeshTable& table, const Part& part, const Affine& to_camera,
                const Screen& screen) {
  const auto& m = to_camera.rows;
  const int size[2] = {screen.width, screen.height};
  Floats low[2] = {Splat(INFINITY), Splat(INFINITY)}, high[2] = {-low[0], -low[0]};
  for (int32_t done = 0; done < part.count; done += kLanes) {
    const Ints used = LaneNumbers() < float(part.count - done);
    for (int k = 0; k < 3; ++k) {
      const Points local = LoadCorners(table, part.first + done, k);
      const Floats depth = Dot(local, m[2]) + m[2][3], scale = screen.focal / depth;
      for (int axis = 0; axis < 2; ++axis) {
        const Floats pixel = (Dot(local, m[axis]) + m[axis][3]) * scale;
        // Twice the near plane leaves no doubt that drawing would not find it crossed.
        const Ints bounded = (depth > 2 * screen.near) & (pixel - pixel == 0);
        if (Bits(used & ~bounded)) return {0, size[0], 0, size[1]};
        low[axis] = used ? Min(low[axis], pixel) : low[axis];
        high[axis] = used ? Max(high[axis], pixel) : high[axis];
      }
    }
  }
  int32_t first[2] = {size[0], size[1]}, end[2] = {0, 0};
  for (int axis = 0; axis < 2; ++axis) {
    const Ints firsts = Truncate(Clamp(low[axis] + size[axis] * 0.5f, 0, size[axis]));
    const Ints ends = Truncate(Clamp(high[axis] + (size[axis] * 0.5f + 1), 0, size[axis]));
    for (int lane = 0; lane < kLanes; ++lane) {
      first[axis] = std::min(first[axis], firsts[lane]);
      end[axis] = std::max(end[axis], ends[lane]);
    }
  }
  return {first[0], end[0], first[1], end[1]};
}
