package tail

import (
	"os"
	"syscall"
)

// openShared opens a file so that its writer can still rename and remove it.
func openShared(path string) (*os.File, error) {
	const share = syscall.FILE_SHARE_READ | syscall.FILE_SHARE_WRITE | syscall.FILE_SHARE_DELETE
	name, err := syscall.UTF16PtrFromString(path)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: path, Err: err}
	}
	handle, err := syscall.CreateFile(name, syscall.GENERIC_READ, share, nil, syscall.OPEN_EXISTING, syscall.FILE_ATTRIBUTE_NORMAL, 0)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(handle), path), nil
}

func identify(file *os.File) (id Identity) {
	var info syscall.ByHandleFileInformation
	if syscall.GetFileInformationByHandle(syscall.Handle(file.Fd()), &info) == nil {
		id.Inode = uint64(info.FileIndexHigh)<<32 | uint64(info.FileIndexLow)
	}
	return id
}

// hasWriter cannot tell without locking a writer out.
func hasWriter(*os.File) bool { return false }

// unlinked reports whether an open file is known to have no name left.
func unlinked(file *os.File) bool {
	var info syscall.ByHandleFileInformation
	return syscall.GetFileInformationByHandle(syscall.Handle(file.Fd()), &info) == nil && info.NumberOfLinks == 0
}
