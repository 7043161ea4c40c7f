// C++: containers, streams, virtual calls, thunks and exceptions.
#include "workload.h"

#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <sstream>
#include <stdexcept>
#include <string>
#include <unordered_map>
#include <vector>

namespace
{
struct Named {
    virtual ~Named() = default;
    virtual std::string name() const = 0;
};

struct Measured {
    virtual ~Measured() = default;
    virtual double area() const = 0;
};

struct Square : Named, Measured {
    double side;

    explicit Square(double length) : side(length)
    {
        if (length < 0)
            throw std::invalid_argument("a side of " + std::to_string(static_cast<int>(length)));
    }

    std::string name() const override
    {
        std::ostringstream text;
        text << "square of side " << side << ' ' << std::hex << 255;
        return text.str();
    }

    double area() const override
    {
        return side * side;
    }
};

SEPARATE std::vector<std::shared_ptr<Measured>> make_shapes(const std::string &sides)
{
    std::vector<std::shared_ptr<Measured>> shapes;
    std::istringstream input(sides);
    for (int side; input >> side;)
        shapes.push_back(std::make_shared<Square>(side));
    return shapes;
}

SEPARATE size_t index_shapes(const std::function<bool(double, double)> &before)
{
    auto shapes = make_shapes("3 1 2");
    std::stable_sort(shapes.begin(), shapes.end(), [&](auto &a, auto &b) { return before(a->area(), b->area()); });
    std::map<std::string, double> ordered;
    std::unordered_map<std::string, int> counts;
    for (auto &shape : shapes) {
        std::string name = dynamic_cast<Named &>(*shape).name();
        ordered[name] = shape->area();
        counts[name.substr(0, name.find(' '))]++;
    }
    ordered.erase(ordered.begin());
    return ordered.size() + counts.size();
}

SEPARATE bool rejects(const std::string &sides)
{
    try {
        return make_shapes(sides).empty();
    } catch (const std::logic_error &error) {
        return std::string(error.what()).replace(0, 1, "one").size() > 3;
    }
}
} // namespace

int exercise_containers(void)
{
    return index_shapes(std::less<double>()) != 3 || !rejects("4 -1");
}
