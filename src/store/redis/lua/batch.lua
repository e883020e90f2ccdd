-- Appends to `reply` the size of the first entry that does not fit in `room` (or 0), and then
-- those that do: up to `count`, from position `from` on in the direction `step`.
local function add_batch(reply, h, from, step, count, room)
  -- Redis tells an element's size only by loading it, so a large session's are loaded few at a
  -- time. Finding a position takes longer in a long list, which therefore gets more.
  local at_once = h.bytes <= 4194304 and 128 or math.ceil(h.count / 4096)
  local size_at = #reply + 1
  local length = size_at
  reply[size_at] = 0
  while count > 0 do
    local taken = math.min(at_once, count)
    local to = from + step * (taken - 1)
    local records = call('LRANGE', LOG, math.min(from, to), math.max(from, to))
    for at = 1, taken do
      local record = records[step > 0 and at or taken + 1 - at]
      room = room - #record
      if room < 0 then
        reply[size_at] = #record
        return reply
      end
      length = length + 1
      reply[length] = record
    end
    from, count = to + step, count - taken
  end
  return reply
end

