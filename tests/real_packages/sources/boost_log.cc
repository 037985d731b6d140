// Its namespace depends on a define that only its CMake target has.
#include <boost/log/core.hpp>
#include <boost/log/trivial.hpp>
#include <boost/log/utility/setup/console.hpp>
#include <iostream>

#include "work.h"

void work() {
    boost::log::add_console_log(std::cout, boost::log::keywords::auto_flush = true);
    BOOST_LOG_TRIVIAL(info) << "a record that went through the core: " << 6 * 7;
}
