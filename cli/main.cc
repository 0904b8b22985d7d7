#include "cli/entry.h"

int main(int argc, char** argv) { return oarlock::OarlockMain(argc, argv); }
