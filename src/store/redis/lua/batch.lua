-- Redis tells an element's size only by loading it, which for a large one holds up every client.
-- So each is measured once: the aux field 'large' has an epoch, and then positions with sizes.
local LARGE = 1048576

local function large_entries(h)
  local notes, sizes = h.bytes > LARGE and call('HGET', AUX, 'large'), {}
  if not notes or notes:sub(1, #h.epoch) ~= h.epoch then return sizes, h.epoch end
  for at = #h.epoch + 1, #notes, 8 do
    local position, size = struct.unpack('>I4I4', notes, at)
    sizes[position] = size
  end
  return sizes, notes
end

local function note_large_entry(h, notes, position, size)
  if not allow_when_full() then return end
  call('HSET', AUX, 'large', notes .. struct.pack('>I4I4', position, size))
  expire_at(AUX, h.expires_at)
end

-- Appends to `reply` the size of the first entry that does not fit in `room` (or 0), and then
-- those that do: up to `count`, from position `from` on in the direction `step`.
local function add_batch(reply, h, from, step, count, room)
  local size_at = #reply + 1
  reply[size_at] = 0
  if count == 0 then return reply end
  -- A large session's entries are loaded few at a time. Finding a position takes longer in a long
  -- list, which therefore gets more.
  local at_once = h.bytes <= 4 * LARGE and 128 or math.ceil(h.count / 4096)
  local length, sizes, notes = size_at, large_entries(h)
  while count > 0 do
    local taken = math.min(at_once, count)
    for position in pairs(sizes) do
      local distance = (position - from) * step
      if distance >= 0 and distance < taken then taken = distance end
    end
    if taken == 0 then
      reply[size_at] = sizes[from]
      return reply
    end
    local to = from + step * (taken - 1)
    local records = call('LRANGE', LOG, math.min(from, to), math.max(from, to))
    for at = 1, taken do
      local record = records[step > 0 and at or taken + 1 - at]
      room = room - #record
      if room < 0 then
        if #record > LARGE and h.bytes > LARGE then note_large_entry(h, notes, from + step * (at - 1), #record) end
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

