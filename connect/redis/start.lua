-- Makes a consumer group unless it exists, and returns the stream's last id.
-- KEYS: the stream. ARGV: the group, or '' for none; '1' if a missing stream is a mistake.
local stream, group = KEYS[1], ARGV[1]
local info = { ['entries-added'] = 0, length = 0, ['last-generated-id'] = '0-0' }
local kind = redis.call('TYPE', stream).ok
if kind == 'stream' then
  local list = redis.call('XINFO', 'STREAM', stream)
  for i = 1, #list, 2 do info[list[i]] = list[i + 1] end
elseif kind ~= 'none' then
  return redis.error_reply('WRONGTYPE the key holds a ' .. kind .. '; name a stream')
elseif ARGV[2] == '1' then
  return redis.error_reply('NOSTREAM it does not exist; check its name and the database number')
end
if group ~= '' then
  -- What was removed before the group existed is not its loss.
  local removed = string.format('%d', info['entries-added'] - info.length)
  local reply = redis.pcall('XGROUP', 'CREATE', stream, group, '0', 'MKSTREAM', 'ENTRIESREAD', removed)
  if reply.err and not string.find(reply.err, '^BUSYGROUP') then return reply end
end
return { info['last-generated-id'] }
