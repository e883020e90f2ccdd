-- ARGV[1..3]  how many to take, the horizon, and the lease
-- Reply       {how many are due, for how long the oldest has been, the end of the lease, {logs…}}
local limit, due_by, leased_until = tonumber(ARGV[1]), now + ARGV[2], after(ARGV[3], true)
local oldest = tonumber(call('ZRANGE', AGENDA, 0, 0, 'WITHSCORES')[2]) or now
local backlog = call('ZCOUNT', AGENDA, '-inf', due_by)
local logs = limit > 0 and call('ZRANGEBYSCORE', AGENDA, '-inf', due_by, 'LIMIT', 0, limit) or {}
for _, log in ipairs(logs) do set_visit(log, leased_until) end
return { backlog, math.max(now - oldest, 0), leased_until, logs }
