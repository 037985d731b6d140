// A class that is exported here is found through the library's registry.
#include <boost/archive/text_iarchive.hpp>
#include <boost/archive/text_oarchive.hpp>
#include <boost/serialization/export.hpp>
#include <sstream>

#include "work.h"

struct Shape {
    virtual ~Shape() = default;
    virtual int area() const { return 0; }
    template <class Archive>
    void serialize(Archive&, unsigned) {}
};

struct Square : Shape {
    int side = 0;
    int area() const override { return side * side; }
    template <class Archive>
    void serialize(Archive& archive, unsigned) {
        archive& boost::serialization::base_object<Shape>(*this) & side;
    }
};
BOOST_CLASS_EXPORT(Square)

void work() {
    Square square;
    square.side = 7;
    Shape *saved = &square, *loaded;
    std::stringstream text;
    boost::archive::text_oarchive(text) << saved;
    boost::archive::text_iarchive(text) >> loaded;
    printf("%sarea %d\n", text.str().c_str(), loaded->area());
}
