-- KEYS[1]  any key, to reach the node that holds it
-- Reply    that node's time in microseconds
local time = redis.call('TIME')
return time[1] * 1000000 + time[2]
