// NVRTC and hiprtc, by way of g++. What they compile is kept in the folder SIMULATOR_HOME.
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <sstream>
#include <vector>

#include "simulator.h"

namespace {
struct Program {
    std::string source, image, log;
    std::vector<std::string> instances;
    // Only a kernel file has any: each one's name and text.
    std::vector<std::pair<std::string, std::string>> headers;
    std::string include_flags;
};

// `extern __shared__ T name[];` has no meaning in C++, and becomes a pointer.
std::string with_dynamic_shared(std::string text) {
    const std::string marker = "extern __shared__";
    for (size_t at; (at = text.find(marker)) != text.npos;) {
        size_t end = text.find("[]", at), name = text.rfind(' ', end);
        std::string type = text.substr(at + marker.size(), name - at - marker.size());
        text.replace(at, end + 2 - at, type + "*" + text.substr(name, end - name) + " = (" + type + "*)dynamic_shared");
    }
    return text;
}

// The kernels declared extern "C" that the preprocessor keeps.
std::vector<std::string> plain_kernels(const std::string& preprocessed) {
    const std::string marker = "extern \"C\" void ";
    std::vector<std::string> names;
    for (size_t at = 0; (at = preprocessed.find(marker, at)) != std::string::npos;) {
        at = preprocessed.find_first_not_of(' ', at + marker.size());
        names.push_back(preprocessed.substr(at, preprocessed.find('(', at) - at));
    }
    return names;
}

std::string contents(const std::string& path) {
    std::ostringstream text;
    return text << std::ifstream(path).rdbuf(), text.str();
}

bool build(Program& program, const std::string& home) {
    std::string work = program.image + "." + std::to_string(getpid());
    auto run = [&](const std::string& arguments) {
        std::string command = "g++ -std=c++17 -w -include '" + home + "/device.h' -I'" + work + ".h' " +
                              program.include_flags + " '" + work + ".cpp' " + arguments + " 2>'" + work + ".log'";
        return system(command.c_str()) == 0;
    };
    std::ofstream(work + ".cpp") << with_dynamic_shared(program.source);
    for (auto& [name, text] : program.headers) {
        std::filesystem::path path = work + ".h/" + name;
        std::filesystem::create_directories(path.parent_path());
        std::ofstream(path) << text;
    }
    std::vector<std::string> kernels = program.instances;
    if (kernels.empty() && run("-E -P -o '" + work + "'")) kernels = plain_kernels(contents(work));
    std::ofstream source(work + ".cpp", std::ios::app);
    source << "\nextern \"C\" const Entry* find_kernel(const char* name) {\n";
    for (const std::string& kernel : kernels)
        if (kernel[0] != '&')
            source << "if (!__builtin_strcmp(name, \"" << kernel << "\")) return &Unpack<&" << kernel << " >::entry;\n";
    source << "return nullptr; }\nextern \"C\" void* find_variable(const char* name, size_t* size) {\n";
    for (const std::string& variable : kernels)
        if (variable[0] == '&')
            source << "if (!__builtin_strcmp(name, \"" << variable << "\")) return *size = sizeof *" << variable
                   << ", " << variable << ";\n";
    source << "return nullptr; }" << std::endl;
    // A misaligned vector load works on the CPU and faults on a GPU, so it is made to trap.
    bool built = run("-O1 -shared -fPIC -fno-strict-aliasing -fno-gnu-unique -fsanitize=alignment,bounds "
                     "-fsanitize-undefined-trap-on-error '" + home + "/simulator.so' -o '" + work + "'");
    program.log = contents(work + ".log");
    unlink((work + ".cpp").c_str()), unlink((work + ".log").c_str());
    std::filesystem::remove_all(work + ".h");
    return built && rename(work.c_str(), program.image.c_str()) == 0;
}

int size_of(const std::string& text, size_t* size) { return *size = text.size() + 1, 0; }
int copy(const std::string& text, char* to) { return strcpy(to, text.c_str()), 0; }
}  // namespace

BOTH(nvrtcVersion, hiprtcVersion, (int* major, int* minor)) { return *major = 13, *minor = 0, 0; }
BOTH(nvrtcCreateProgram, hiprtcCreateProgram, 
     (Program** program, const char* source, const char*, int count, const char** texts, const char** names)) {
    *program = new Program{source};
    for (int i = 0; i < count; i++) (*program)->headers.emplace_back(names[i], texts[i]);
    return 0;
}
BOTH(nvrtcDestroyProgram, hiprtcDestroyProgram, (Program** program)) { return delete *program, 0; }
BOTH(nvrtcAddNameExpression, hiprtcAddNameExpression, (Program* program, const char* instance)) {
    std::string broken = setting("typo");
    if (!broken.empty() && strstr(instance, broken.c_str())) program->source += "int typo = missing;\n";
    return program->instances.push_back(instance), 0;
}
BOTH(nvrtcCompileProgram, hiprtcCompileProgram, (Program* program, int count, const char** options)) {
    for (int i = 0; i < count; i++)
        if (options[i][1] == 'I') program->include_flags += std::string(" '") + options[i] + "'";
    std::string home = getenv("SIMULATOR_HOME"), key = program->source;
    for (const std::string& instance : program->instances) key += instance;
    program->image = home + "/" + std::to_string(std::hash<std::string>()(key)) + ".so";
    return access(program->image.c_str(), R_OK) == 0 || build(*program, home) ? 0 : 6;
}
BOTH(nvrtcGetLoweredName, hiprtcGetLoweredName, (Program* program, const char* instance, const char** symbol)) {
    for (const std::string& known : program->instances)
        if (known == instance) return *symbol = known.c_str(), 0;
    return 10;
}
BOTH(nvrtcGetProgramLogSize, hiprtcGetProgramLogSize, (Program* program, size_t* size)) { return size_of(program->log, size); }
BOTH(nvrtcGetProgramLog, hiprtcGetProgramLog, (Program* program, char* to)) { return copy(program->log, to); }
BOTH(nvrtcGetCUBINSize, hiprtcGetCodeSize, (Program* program, size_t* size)) { return size_of(program->image, size); }
BOTH(nvrtcGetCUBIN, hiprtcGetCode, (Program* program, char* to)) { return copy(program->image, to); }

extern "C" {
const char* nvrtcGetErrorString(int) { return "NVRTC_ERROR_COMPILATION"; }
const char* hiprtcGetErrorString(int) { return "HIPRTC_ERROR_COMPILATION"; }
int nvrtcGetNumSupportedArchs(int* count) { return *count = 1, 0; }
int nvrtcGetSupportedArchs(int* architectures) { return *architectures = 80, 0; }
int nvrtcGetPTXSize(Program* program, size_t* size) { return size_of(program->image, size); }
int nvrtcGetPTX(Program* program, char* to) { return copy(program->image, to); }
}
