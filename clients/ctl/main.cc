#include "clients/ctl/run.h"

int main(int argc, char** argv) { return static_cast<int>(cardroom::ctl::Run(argc, argv)); }
