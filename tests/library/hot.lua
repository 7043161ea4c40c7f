-- Says "ready" once its loop has been compiled, and then stays in the trace.
local function spin(count)
    local sum = 0
    for i = 1, count do
        sum = (sum * 31 + i) % 1000003
    end
    return sum
end

spin(100000)
print("ready")
io.stdout:flush()
spin(math.huge)
