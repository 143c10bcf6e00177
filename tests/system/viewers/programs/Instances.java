import java.io.File;
import org.graalvm.visualvm.lib.jfluid.heap.*;

/**
 * Reads a heap dump with VisualVM's library. Prints a line for each class: its name, its instances and
 * the sum of their py_size. Then, for one instance of the class named second, its path from a root.
 */
class Instances {
    public static void main(String[] arguments) throws Exception {
        Heap heap = HeapFactory.createHeap(new File(arguments[0]));
        for (JavaClass type : heap.getAllClasses()) {
            long bytes = 0;
            for (Instance instance : type.getInstances()) {
                if (instance.getValueOfField("py_size") instanceof Long size) bytes += size;
            }
            System.out.println("class\t" + type.getName() + "\t" + type.getInstancesCount() + "\t" + bytes);
        }
        Instance step = heap.getJavaClassByName(arguments[1]).getInstances().get(0);
        System.out.println("retained\t" + step.getSize() + "\t" + step.getRetainedSize());
        for (FieldValue value : step.getFieldValues()) System.out.println("field\t" + value.getField().getName());
        for (; !step.isGCRoot(); step = step.getNearestGCRootPointer()) {
            System.out.println("step\t" + step.getJavaClass().getName());
        }
        System.out.println("step\t" + step.getJavaClass().getName());
    }
}
