#define STREAMGUARD_TEST_INSTANCE template
#include "support/library.hpp"
