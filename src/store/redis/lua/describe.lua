-- KEYS     logs of one user
-- ARGV[1]  the bytes of records after which to stop
-- Reply    the head and the record of each log that was reached; two nils for one that is missing
local reply, room = {}, tonumber(ARGV[1])
for at, log in ipairs(KEYS) do
  local record = redis.call('LINDEX', log, 0)
  reply[2 * at - 1], reply[2 * at] = redis.call('LINDEX', log, -1), record
  room = room - (record and #record or 0)
  if room <= 0 then break end
end
return reply
